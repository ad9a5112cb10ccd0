#!/bin/sh
# Follows the variables of the official postgres image that our files set.
set -eu
if [ ! -e "$PGDATA/PG_VERSION" ]; then
  initdb --username "$POSTGRES_USER" --pwfile "$POSTGRES_PASSWORD_FILE" --encoding UTF8
  echo "CREATE DATABASE \"$POSTGRES_USER\"" | postgres --single postgres
  echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
fi
exec postgres -c 'listen_addresses=*'
