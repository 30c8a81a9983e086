terraform {
 required_providers {
 amazon = { source = "hashicorp/aws" }
 }
}
provider "amazon" {
 assume_role { role_arn = "arn:aws:iam::111111111111:role/deploy" }
}
resource "aws_sns_topic" "app" { name = "a" }
