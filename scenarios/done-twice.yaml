# A timeout does not stop the target: it books the payment anyway, and the retry books it again.
# Only a target that knows a repeated request makes such retries safe. The traffic is synthetic.
# Count the double payments without that:
#   flowrig run scenarios/done-twice.yaml --set targets.bank.idempotent=false
arrivals: {poisson: 500/h, for: 8h}

steps:
  pay:
    type: endpoint
    target: bank
    headers: {Idempotency-Key: "payment-{{token}}"}
    timeout: 10s
    actions:
      200-299: success
      timeout: {action: retry, retries: 5, delay: 2s}
      504: {action: retry, retries: 5, delay: 2s}

targets:
  bank:
    idempotent: true
    latency: {lognormal: {median: 1s, p95: 8s}} # about 3% take longer than the timeout
    responses:
      - {status: 201, share: 99%}
      - {status: 504, applied: true, share: 1%} # the gateway gave up; the bank did not

expect:
  - duplicates == 0
  - errored == 0
