# A day of orders. Each is sent to an ERP, and then waits for someone to approve it. The ERP is down
# for 20 minutes, which is longer than the client keeps trying, so an operator restarts those orders.
# The traffic is synthetic.
seed: 7
start: 2027-03-01 08:00
timezone: Europe/Amsterdam

arrivals: {name: orders, poisson: 600/h, for: 8h}

steps:
  submit:
    type: endpoint
    target: erp
    url: https://erp.example/orders
    content_headers: {Content-Type: application/json}
    body: '{"order": {{token}}}'
    actions: # the default table; five reschedules last about five minutes
      200-299: success
      429: {action: retry, retries: 5, delay: 5s}
      502-504: {action: reschedule, retries: 5}
  approval:
    type: receive
    items:
      q_decision: {type: select, choices: [approve, reject], required: true}
    deadline: 1d
    callbacks:
      - from: submit # the ERP calls back once it has the order and someone has decided
        after: {lognormal: {median: 2h, p95: 20h}}
        chance: 97%
        form: {q_decision: {one_of: {approve: 90%, reject: 10%}}}

targets:
  erp:
    latency: {lognormal: {median: 200ms, p95: 1s}}
    responses: {200: 97%, 503: 3%}
    rate_limit: {limit: 60, per: 1m}
    outages: [{from: 2h, for: 20m, status: 503}]

job_queue: {every: 1m}
restart: {every: 1h} # without this, the outage loses some 170 orders

expect:
  - errored == 0
  - duplicates == 0
  - completed_rate >= 92% # the rest get no decision within the day
