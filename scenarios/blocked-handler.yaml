# Business Central has one job-queue handler, and a Retry's delay holds it. So while the web shop
# is throttling, invoices wait too, although their own target is healthy. The traffic is synthetic.
# Hand the 429s back to the queue, and the invoices are on time again:
#   flowrig run scenarios/blocked-handler.yaml \
#     --set 'steps.push_stock.actions.429={action: reschedule, retries: 40}'
platform: business-central

arrivals:
  - {name: stock, poisson: 120/h, for: 3h, step: push_stock}
  - {name: invoices, poisson: 60/h, for: 3h, step: send_invoice}

steps:
  push_stock:
    type: endpoint
    target: shop
    actions:
      200-299: success
      429: {action: retry, retries: 5, delay: 30s} # holds the handler for up to 150 s a message
    next: end
  send_invoice: {type: endpoint, target: tax_office}

targets:
  shop:
    latency: {lognormal: {median: 300ms, p95: 900ms}}
    outages: [{from: 1h, for: 30m, status: 429}]
  tax_office:
    latency: {lognormal: {median: 400ms, p95: 1s}}

expect:
  - invoices.errored == 0
  - invoices.duration_max < 2m (known failure)
  - stock.errored == 0 (known failure)
