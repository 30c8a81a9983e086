action "local_command" "a" {
 config {
  command = "sh"
  arguments = ["run.sh"]
 }
}
resource "terraform_data" "t" {
 lifecycle {
  action_trigger {
   events = [after_create]
   actions = [action.local_command.a]
  }
 }
}
