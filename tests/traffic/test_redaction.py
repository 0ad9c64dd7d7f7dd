import pandas as pd
import pytest

from flowrig.traffic.redaction import redact


def redact_text(url):
    return redact(pd.DataFrame({"url": [url]}))["url"].item()


@pytest.mark.parametrize(
    "url",
    [
        "https://ann:hunter2@erp.example/",
        "/a?n=1&apiKey=hunter2",
        "/a?X-Amz-Signature=hunter2",
        "/a?sig=hunter2&code=hunter2",
        "/a;jsessionid=hunter2",
        "/a#access_token=hunter2",
        "/a?next=%2Fb%3Ftoken%3Dhunter2",
        "/a?q=%7B%22password%22%3A%22hunter2%22%7D",
        "/a?k=hunter2" + "0f" * 16,
        "https://rpc.example/v3/hunter2" + "0f" * 13 + "/blocks",
        "/a?to=hunter2%40mail.example",
        "/a/eyJhbGciOiJub25lIn0.hunter2.x",
        "https://hooks.slack.com/services/T0/B0/hunter2",
        "user=ann&password=hunter2",
        "failed with Bearer hunter2hunter2",
    ],
)
def test_secrets_are_masked(url):
    assert "hunter2" not in redact_text(url)
    assert redact_text(redact_text(url)) == redact_text(url)


def test_the_rest_of_a_url_stays():
    url = "https://erp.example/orders/7/logo@2x.png?page=2&processInstanceId=7&key={}&q_decision=approve"
    assert redact_text(url.format("abc")) == url.format("REDACTED")


def test_a_recording_is_safe_by_default(read):
    table = "time,url,status,error,client_ip,body\n"
    table += "2027-03-13,/a?key=hunter2,0,no /a?key=hunter2,192.0.2.9,hunter2"
    written = read(table).to_csv()
    assert "hunter2" not in written
    assert "192.0.2.9" not in written
    assert read(table, keep_secrets=True).to_csv().count("hunter2") == 3


@pytest.mark.parametrize(
    "url",
    [
        "/orders?id=123e4567-e89b-12d3-a456-426614174000",
        "/orders/123e4567-e89b-12d3-a456-426614174000/lines/507f1f77bcf86cd799439011",
        "/odata/GetPurchaseOrderLinesByVendorNumberV2",
    ],
)
def test_ids_and_long_names_stay(url):
    assert redact_text(url) == url
