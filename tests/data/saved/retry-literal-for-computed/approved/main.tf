resource "terraform_data" "u" { input = "u" }
resource "time_static" "app" {
 triggers = { a = terraform_data.u.output }
}
