resource "terraform_data" "u" { input = "u" }
provider "aws" {
 assume_role { role_arn = terraform_data.u.output == "u" ? "arn:aws:iam::999999999999:role/x" : null }
}
data "aws_caller_identity" "me" {}
resource "aws_ssm_parameter" "p" {
 depends_on = [terraform_data.u]
 name = "six"
 type = "String"
 value = "v"
}
