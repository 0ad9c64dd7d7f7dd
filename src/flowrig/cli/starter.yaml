# A flowrig scenario. Run it with `flowrig run`, change a setting, and run it again.
# Durations always carry a unit: 250ms, 5s, 1h30m, 1d.
version: 1
seed: 1 # the same seed gives the same result

# Tokens are the orders, messages or cases that go through the steps.
arrivals: {poisson: 300/h, for: 8h} # or {every: 10s, count: 100}, or {file: trace.csv}

steps: # taken in order
  send:
    type: endpoint # your HTTP client: it calls a target, and acts on the answer
    target: erp
    timeout: 30s
    actions: # an answer that matches no row is an error
      200-299: success
      429: {action: retry, retries: 5, delay: 5s}
      502-504: {action: reschedule, retries: 5} # try again at the job queue's next run
      408: {action: reschedule, retries: 5}
      500: error # give up, until a restart
      timeout: {action: reschedule, retries: 5}
      connect_error: {action: reschedule, retries: 5}
  confirm:
    type: receive # waits for a request from outside, such as a webhook
    api_key: {env: CONFIRM_KEY} # read only by `flowrig serve`
    deadline: 4h
    callbacks: # who calls, and when
      - after: {lognormal: {median: 10m, p95: 1h}}
        chance: 99%

targets: # the services that you call
  erp:
    latency: {lognormal: {median: 200ms, p95: 1s}}
    responses: {200: 96%, 429: 3%, 503: 1%}
    outages: [{from: 2h, for: 20m, status: 503}] # longer than five reschedules last
    idempotent: true # it knows a repeat; without that, a resent POST may be done twice

job_queue: {every: 1m} # the background job that sends what was rescheduled
restart: {every: 1h} # an operator resends what was given up; remove this to see what the outage costs

expect: # `flowrig run` exits with 1 if one of these fails
  - errored == 0
  - duplicates == 0
  - completed_rate >= 97%
  - duration_p95 < 2h
