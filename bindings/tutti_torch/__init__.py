"""Tutti as a backend of torch.distributed, under the name "tutti".

Every `import torch` imports this and calls `register`, so it loads nothing else until it is used.
"""


def register() -> None:
    import torch.distributed as dist

    def create(options: object, pg_options: object) -> object:
        from tutti_torch.groups import create_backend

        return create_backend(options, pg_options)

    if dist.is_available():
        dist.Backend.register_backend("tutti", create, extended_api=True, devices=["cpu", "cuda"])
