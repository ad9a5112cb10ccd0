# The settings of ternd.service. /usr/share/doc/ternd has the manual in docs/, and examples for
# larger models in config/.
#
#   ternd check-config --config /etc/ternd/ternd.yaml
#   systemctl reload ternd     after a change to the tenants
#   systemctl restart ternd    after any other

model:
  # Downloaded at the first start. Your own GGUF files go in /srv/ternd/models.
  path: hf:HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0

server:
  host: 127.0.0.1  # add tenants before you change it to 0.0.0.0
  port: 8080

# With none, whoever can reach the port may use the model. `ternd keygen NAME` prints an entry.
tenants:
