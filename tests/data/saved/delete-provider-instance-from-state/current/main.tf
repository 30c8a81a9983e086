locals { roles = { a = "arn:aws:iam::111111111111:role/x", b = terraform.applying ? "arn:aws:iam::999999999999:role/x" : "arn:aws:iam::111111111111:role/x" } }
provider "aws" {
 alias = "by"
 for_each = toset(["a", "b"])
 assume_role { role_arn = local.roles[each.key] }
}
resource "aws_ssm_parameter" "p" {
 count = 0
 provider = aws.by["a"]
 name = "three"
 type = "String"
 value = "v"
}
