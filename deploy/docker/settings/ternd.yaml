# After a change to the tenants or the models: docker compose exec ternd sh -c "kill -HUP 1"
# After any other: docker compose restart ternd

model:
  path: hf:HuggingFaceTB/SmolLM2-1.7B-Instruct:Q8_0

# With none, clients need this key: docker compose exec ternd cat /var/lib/ternd/api-key
# `docker compose exec ternd ternd keygen NAME` prints an entry.
tenants:
