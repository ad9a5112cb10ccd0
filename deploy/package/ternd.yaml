# The settings of ternd.service. /usr/share/doc/ternd has the manual in docs/, and examples for
# larger models in config/.
#
#   ternd check-config --config /etc/ternd/ternd.yaml
#   systemctl reload ternd     after a change to the tenants or the models
#   systemctl restart ternd    after any other

model:
  # Downloaded at the first start. Your own GGUF files go in /srv/ternd/models.
  path: hf:HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0

server:
  host: 127.0.0.1  # with 0.0.0.0 and no tenants, other machines need /var/lib/ternd/api-key
  port: 8080

# With none, clients on this machine need no key. `ternd keygen NAME` prints an entry.
tenants:
