resource "terraform_data" "u" { input = "u" }
resource "time_static" "app" {
 triggers = { a = terraform_data.u.output }
 rfc3339 = "1999-01-01T00:00:00Z"
}
