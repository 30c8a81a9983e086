resource "terraform_data" "u" { input = "u" }
ephemeral "random_password" "p" { length = 8 }
