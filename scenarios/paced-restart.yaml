# 1,000 tasks errored overnight. Restarted all at once, they run into the rate limit and most
# error again. In batches of 100, a minute apart, each gets through on its first call. Compare:
#   flowrig run scenarios/paced-restart.yaml --set restart.gap=null
arrivals: {at: [0s], size: 1000, state: errored}

steps:
  post_claim: {type: endpoint, target: claims}

targets:
  claims:
    latency: {lognormal: {median: 400ms, p95: 2s}}
    rate_limit: {limit: 100, per: 1m, sliding: true}

restart: {every: 15m, batch_size: 100, gap: 1m}

expect:
  - errored == 0
  - calls <= 1000 # none is refused
  - duration_max < 30m
