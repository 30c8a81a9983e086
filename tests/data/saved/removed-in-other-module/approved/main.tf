resource "terraform_data" "u" { input = "u" }
module "m" { source = "./m" }
