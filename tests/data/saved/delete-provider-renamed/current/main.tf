terraform {
 required_providers {
 amazon = { source = "hashicorp/aws" }
 }
}
provider "amazon" {
 alias = "west"
 assume_role { role_arn = terraform.applying ? "arn:aws:iam::999999999999:role/x" : "arn:aws:iam::111111111111:role/x" }
}
