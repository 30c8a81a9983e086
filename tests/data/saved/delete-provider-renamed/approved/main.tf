provider "aws" {
 alias = "west"
 assume_role { role_arn = "arn:aws:iam::111111111111:role/x" }
}
