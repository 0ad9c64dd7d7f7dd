# Updates must reach the CRM in order, so they are sent one at a time. One customer's update meets a
# hiccup and waits ten minutes for its retry, and so does everyone behind it.
# Order matters only within a customer, and keeping just that lets the others pass:
#   flowrig run scenarios/stuck-customer.yaml --set steps.update.concurrency=null \
#     --set steps.update.order_by=q_customer
# The traffic is synthetic.
arrivals:
  - {name: stuck, at: [5m5s, 6m5s], data: {q_customer: east}}
  - name: others
    every: 10s
    for: 30m
    data: {q_customer: {one_of: {north: 40%, south: 30%, west: 30%}}}

steps:
  update:
    type: endpoint
    target: crm
    concurrency: 1
    actions:
      200-299: success
      503: {action: retry, retries: 3, delay: 10m}

targets:
  crm:
    latency: 200ms
    outages: [{from: 5m5s, for: 1s}]

expect:
  - errored == 0
  - others.duration_max < 1s (known failure)
