version: 1
name: calls.csv
seed: 0
start: '1970-01-01 00:00:00+00:00'
timezone: UTC
runs: 1
app: 1
arrivals:
- file: ../calls.csv
  fold: 2m
  size: 1
  from: 0s
  data: {}
data: {}
steps:
  send:
    type: endpoint
    on_max_visits: expire
    method: PUT
    headers: {}
    content_headers: {}
    query: {}
    follow_redirects: false
    target: service
    timeout: 1m40s
    actions: {100-399: success}
targets:
  service:
    latency: 0s
    outages: []
    slowdowns: []
    recorded: {file: ../calls.csv, by: attempt, own_timeouts: true}
    idempotent: false
    hosts: []
job_queue: {every: 1m, first_try: at_once}
expect: []
