variable "flag" {
  type    = bool
  default = true
}
resource "terraform_data" "db" { input = 1 }
locals {
  host  = terraform_data.db.output
  rules = { for k, v in merge({ a = 1 }, { b = [2, "x"] }) : k => v if var.flag && k != "c" }
  text  = <<-EOT
    a ${local.host} %{for p in split(",", local.host)~} ${p} %{endfor}
  EOT
}
module "m" {
  source   = "./m"
  for_each = tomap({ a = { port = 1 } })
  v        = each.value
}
resource "terraform_data" "app" {
  input = [try(local.rules.b[*].x, lookup(local.rules, "a", -0.5)), local.text, module.m["a"].o, module.m[local.host]]
  dynamic "rule" {
    for_each = var.flag ? [1] : []
    content { id = element(compact(["", "a"]), rule.key) }
  }
  provisioner "local-exec" { command = "sh ${path.module}/a.sh ${file("b")} ${self.id}" }
}
