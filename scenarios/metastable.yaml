# A ten-second stall that never ends. The database can do 300 a second and gets 280. After the
# stall its queue is longer than the timeout, so every request is retried: 560 a second, all of it
# work that nobody waits for any more. After the example in Bronson et al., "Metastable Failures in
# Distributed Systems", HotOS 2021. The traffic is synthetic.
# If the database refuses what it cannot serve within the timeout, it recovers as the stall ends:
#   flowrig run scenarios/metastable.yaml --set targets.database.capacity.queue=150
arrivals: {poisson: 280/s, for: 2m}

steps:
  query:
    type: endpoint
    target: database
    timeout: 1s
    actions:
      200-299: success
      timeout: {action: retry, retries: 1}

targets:
  database:
    latency: 50ms
    capacity: {servers: 15} # 300 a second, with an unlimited queue
    outages: [{from: 20s, for: 10s, status: stall}]
    idempotent: true # these are reads

expect:
  - completed_rate >= 90% (known failure) # the stall itself is only 10 s of 120
