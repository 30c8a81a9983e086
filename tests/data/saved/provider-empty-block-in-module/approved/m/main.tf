resource "aws_sns_topic" "app" { name = "c" }
