provider "aws" {
 default_tags { tags = { access = "safe" } }
}
resource "terraform_data" "u" { input = "u" }
resource "aws_ssm_parameter" "p" {
 tags = { u = terraform_data.u.output }
 name = "five"
 type = "String"
 value = "v"
}
