resource "terraform_data" "u" { input = "u" }
terraform {
 encryption {
  key_provider "pbkdf2" "k" { passphrase = "only-the-pusher-knows-this" }
  method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
  method "unencrypted" "u" {}
  state {
   method = method.aes_gcm.m
   fallback { method = method.unencrypted.u }
  }
 }
}
