resource "terraform_data" "u" { input = "u" }
