from prometheus_client.parser import text_string_to_metric_families

ODD_LABEL = 'say "hi"} 1\nstreamclf_redis_up 0 \\ 你好'


def test_the_metrics_count_what_happened_and_labels_stay_text(http, trained, raw, tickets):
    raw.xadd("streamclf:{default}:train", {"text": "no label"})
    trained.learn("hello there", ODD_LABEL)
    trained.predict_many(["my card", "my parcel", "zzz"])
    status = trained.wait()

    families = text_string_to_metric_families(http.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]

    def value(name, **labels):
        (found,) = [s.value for s in samples if s.name == f"streamclf_{name}" and labels.items() <= s.labels.items()]
        return found

    assert value("redis_up") == 1
    assert value("workers", model="default") == 1
    assert (value("answered_total"), value("abstained_total")) == (3, 1)
    assert value("latency_seconds_bucket", le="+Inf") == value("latency_seconds_count") > 0
    assert value("rejected_total", code="bad_label") == 1
    assert value("label_examples", label=ODD_LABEL) == 1
    assert value("label_examples", label="billing") == len(tickets) / 2
    assert value("accuracy") == status.accuracy
    assert value("backlog", stream="predict") == value("worker_lag") == 0


def test_a_model_from_a_newer_version_does_not_hide_the_others(http, raw):
    raw.hset("streamclf:{newer}:meta", mapping={"format": 999, "settings": "{}"})
    metrics = http.get("/metrics").text
    assert http.get("/v1/models").json() == ["newer"]
    assert "streamclf_redis_up 1.0" in metrics
    assert 'streamclf_workers{model="default"} 0.0' in metrics
