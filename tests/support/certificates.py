"""Certificates made for one test run, and the broker's listeners that use them."""

import subprocess

USER, PASSWORD = "ann", "pa55-Open Sesame"
KEY_PASSWORD = "key-Open Sesame"


def make_certificates(directory):
    """ca.pem signs broker.pem (for 127.0.0.1) and client.pem, which hold their keys too. other-ca.pem signs nothing."""

    def make(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
        command = ["openssl", "req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-out", f"{name}.crt"]
        subprocess.run([*command, *key, *options], cwd=directory, check=True, capture_output=True)
        parts = ("crt",) if name.endswith("ca") else ("key", "crt")
        (directory / f"{name}.pem").write_text("".join((directory / f"{name}.{part}").read_text() for part in parts))

    signed = ["-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    make("ca", "-nodes")
    make("other-ca", "-nodes")
    make("broker", *signed, "-nodes", "-addext", "subjectAltName=IP:127.0.0.1")
    make("client", *signed, "-passout", f"pass:{KEY_PASSWORD}")
    make("stranger", "-nodes")


def secured_listeners(directory):
    """Arguments for a Broker in that directory: SASL_SSL, SASL_PLAINTEXT, and SSL, which wants a client certificate."""
    make_certificates(directory)
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        ),
        "transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
    }
    for where in ("sasl_ssl.scram-sha-256", "sasl_ssl.scram-sha-512", "sasl_plaintext.scram-sha-512"):
        module = "org.apache.kafka.common.security.scram.ScramLoginModule"
        settings[f"listener.name.{where}.sasl.jaas.config"] = f"{module} required;"
    return {
        "listeners": {name: name for name in ("SASL_SSL", "SASL_PLAINTEXT", "SSL")},
        "settings": settings,
        "format_options": [f"--add-scram=SCRAM-SHA-{bits}=[name={USER},password={PASSWORD}]" for bits in (256, 512)],
    }
