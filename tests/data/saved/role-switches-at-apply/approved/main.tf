provider "aws" {
 assume_role { role_arn = "arn:aws:iam::111111111111:role/x" }
}
data "aws_caller_identity" "me" {}
resource "aws_ssm_parameter" "p" {
 name = "one"
 type = "String"
 value = "v"
}
