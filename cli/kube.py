"""Holds the `kube` command."""

from pathlib import Path
from typing import Annotated

import typer

from . import BAD_INPUT
from .options import KeyOption, LogArgument


def kube(
    log: LogArgument,
    kubeconfig: Annotated[
        str | None,
        typer.Option(
            "--kubeconfig", metavar="FILE", description="By default KUBECONFIG, or in a pod its service account."
        ),
    ] = None,
    context: Annotated[
        str | None,
        typer.Option("--context", metavar="NAME", description="By default the kubeconfig's current context."),
    ] = None,
    observe: Annotated[
        bool, typer.Option("--observe", description="Change nothing, and record what any scheduler does.")
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option(
            "--namespace",
            metavar="NAME",
            description="Where the Lease and the queues' ConfigMap are. By default the pod's own namespace, "
            "or schedlog.",
        ),
    ] = None,
    virtual_placeholders: Annotated[
        bool,
        typer.Option(
            "--virtual-placeholders", description="Create no pause pods for gangs. Autoscalers will not see them."
        ),
    ] = False,
    placeholder_image: Annotated[
        str | None, typer.Option("--placeholder-image", metavar="IMAGE", description="The image of pause pods.")
    ] = None,
    trust_user_info: Annotated[
        bool,
        typer.Option(
            "--trust-user-info",
            description="Take a pod's user from its user.info annotation. First apply deploy/user-info-policy.yaml.",
        ),
    ] = False,
    ignore_field: Annotated[
        list[str] | None,
        typer.Option(
            "--ignore-field", metavar="NAME", description="Do not hold pods for this unknown field of spec. Repeatable."
        ),
    ] = None,
    key: KeyOption = None,
    key_if_present: Annotated[
        Path | None,
        typer.Option(
            "--key-if-present",
            metavar="FILE",
            description="Without --key, sign with this key if its file exists.",
        ),
    ] = None,
    metrics: Annotated[
        str,
        typer.Option(
            "--metrics",
            metavar="[HOST:]PORT",
            description="Where to serve /metrics, /healthz and /readyz. By default a free port on 127.0.0.1, "
            "which is logged.",
            show_default=False,
        ),
    ] = "0",
) -> None:
    """Schedule the pods of a Kubernetes cluster through a log, or only record them.

    It places the pods whose schedulerName is schedlog or yunikorn, and needs `schedlog serve` on the same log. With
    --observe it writes the log itself. SIGTERM or Ctrl-C stops it cleanly. It logs JSON lines on stderr.
    """
    from ..kube import Stopped, run

    if key is None and key_if_present is not None and key_if_present.exists():
        key = key_if_present
    try:
        run(
            log,
            kubeconfig=kubeconfig,
            context=context,
            observe=observe,
            namespace=namespace,
            virtual_placeholders=virtual_placeholders,
            placeholder_image=placeholder_image,
            trust_user_info=trust_user_info,
            ignore_fields=ignore_field or (),
            key=key,
            metrics=metrics,
        )
    except Stopped:
        raise typer.Exit(BAD_INPUT) from None
