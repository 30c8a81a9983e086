provider "aws" {
 assume_role { role_arn = "arn:aws:iam::222222222222:role/deploy" }
}
provider "aws" {
 alias = "x${""}"
 assume_role { role_arn = "arn:aws:iam::111111111111:role/deploy" }
}
resource "aws_sns_topic" "app" { name = "b" }
