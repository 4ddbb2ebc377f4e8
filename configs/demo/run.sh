#!/usr/bin/env bash
# Composes both subgraphs, and runs the router in front of them until Ctrl-C; with --once, until the first answer.
set -euo pipefail

demo=$(cd "$(dirname "$0")" && pwd)
router=${ROUTER:-$demo/../../build/router}
export ROUTER_PORT=${ROUTER_PORT:-4000} PRODUCTS_PORT=${PRODUCTS_PORT:-4001} INVENTORY_PORT=${INVENTORY_PORT:-4002}
url=http://127.0.0.1:$ROUTER_PORT/graphql
query='{ products { name price inStock shippingCost } }'

logs=$(mktemp -d)
declare -A pids

stop() {
    trap '' INT TERM HUP
    kill "${pids[@]}" 2>/dev/null || true
    wait
    rm -rf "$logs"
}
trap stop EXIT
trap 'echo; echo "Stopping."; exit 0' INT TERM HUP

fail() {
    echo "demo: $*" >&2
    exit 1
}

is_open() {
    (exec 3<>"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

check_running() {
    for name in "${!pids[@]}"; do
        kill -0 "${pids[$name]}" 2>/dev/null || fail "$name has stopped. It said:"$'\n'"$(tail -n 30 "$logs/$name")"
    done
}

start() {
    local name=$1
    shift
    "$@" >"$logs/$name" 2>&1 </dev/null &
    pids[$name]=$!
}

wait_for_port() {
    until is_open "$1"; do
        check_running
        ((SECONDS < 60)) || fail "nothing listens on port $1 after a minute"
        sleep 0.1
    done
}

for variable in ROUTER_PORT PRODUCTS_PORT INVENTORY_PORT; do
    port=${!variable}
    if [[ ! $port =~ ^[1-9][0-9]{0,4}$ ]] || ((port > 65535)); then
        fail "$variable must be a port number, not \"$port\""
    elif is_open "$port"; then
        fail "port $port is taken. Stop what listens there, or choose another: make demo $variable=$((port + 100))"
    fi
done

start products puma --environment production --bind "tcp://127.0.0.1:$PRODUCTS_PORT" "$demo/products/config.ru"
start inventory starman --preload-app --listen "127.0.0.1:$INVENTORY_PORT" "$demo/inventory/app.psgi"
wait_for_port "$PRODUCTS_PORT"
wait_for_port "$INVENTORY_PORT"
"$router" compose --subgraph "products=http://127.0.0.1:$PRODUCTS_PORT/graphql" \
    --subgraph "inventory=http://127.0.0.1:$INVENTORY_PORT/graphql" -o "$logs/supergraph.graphql" ||
    fail "the subgraphs do not compose"
start router "$router" --dev --supergraph "$logs/supergraph.graphql" --config "$demo/router.yaml" \
    --listen "127.0.0.1:$ROUTER_PORT"
wait_for_port "$ROUTER_PORT"
check_running

body="{\"query\":\"$query\"}"
answer=$(curl -q --silent --show-error --noproxy '*' --max-time 60 "$url" -H 'content-type: application/json' -d "$body")
[[ $answer == '{"data":'* && $answer != *'"errors":'* ]] || fail "the query failed: $answer"

again=$(curl -q --silent --show-error --noproxy '*' --max-time 60 "$url" -H 'content-type: application/json' -d "$body" \
    -H 'apollo-expose-query-plan: true')
[[ $again == *'"subgraph":"products","status":"hit"'* ]] || fail "the cache did not answer: $again"

cat <<TEXT

  products   graphql-ruby on Puma      http://127.0.0.1:$PRODUCTS_PORT/graphql
  inventory  graphql-perl on Starman   http://127.0.0.1:$INVENTORY_PORT/graphql
  router                               $url

\`router compose\` has made one graph of both schemas.
Names and prices come from Ruby; stock and shipping come from Perl, which needs Ruby's weights:

  $query

  ${answer//\},\{/\},$'\n'                       \{}

Asked a second time, it did not reach Ruby: the rules in configs/demo/router.yaml cache its products.

To ask it yourself, and see each plan and where its time goes, open $url in a browser. Or:

  curl $url -H 'content-type: application/json' -d '$body'

To follow prices, which Ruby publishes by ActionCable, and then change one from another terminal, which the
cache sees at once:

  curl -N -H 'accept: text/event-stream' -H 'content-type: application/json' $url \\
    -d '{"query":"subscription { priceChanged { name price inStock } }"}'
  curl -H 'content-type: application/json' $url \\
    -d '{"query":"mutation { changePrice(input: {upc: 3, price: 5900}) { price } }"}'

TEXT

[[ ${1:-} == --once ]] && exit 0
echo "Press Ctrl-C to stop."
while check_running; do
    wait -n || true
done
