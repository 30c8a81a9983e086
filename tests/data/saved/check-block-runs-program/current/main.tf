resource "terraform_data" "u" { input = "u" }
check "c" {
 data "external" "x" { program = ["sh", "-c", "echo ran >> ran.txt; echo {}"] }
 assert {
  condition = data.external.x.result != null
  error_message = "x"
 }
}
