resource "terraform_data" "u" { input = "u" }
provider "aws" {
 assume_role { role_arn = "arn:aws:iam::123456789012:role/x" }
}
data "aws_caller_identity" "me" {}
resource "aws_ssm_parameter" "p" {
 depends_on = [terraform_data.u]
 name = "six"
 type = "String"
 value = "v"
}
