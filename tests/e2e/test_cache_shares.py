"""One tenant's requests against another's cached prompt, in a small pool."""

from concurrent.futures import ThreadPoolExecutor

from tenants import client_of, write_tenants


def test_a_flood_under_many_salts_leaves_another_tenants_prefix(start_server, tiny_model, tmp_path):
    config = write_tenants(tmp_path / "ternd.yaml", quiet={}, busy={})
    server = start_server(*config, "-m", tiny_model, "-t", 1, "-c", 512, "--kv-cache-tokens", 1024)

    def cached_tokens(tenant, salt=""):
        reply = client_of(server, tenant).completions.create(
            model="tiny", prompt=[7] * 200, max_tokens=8, extra_body={"cache_salt": salt}
        )
        return reply.usage.prompt_tokens_details.cached_tokens

    assert [cached_tokens("quiet"), cached_tokens("busy")] == [0, 0]
    with ThreadPoolExecutor(12) as pool:
        assert not any(pool.map(lambda salt: cached_tokens("busy", str(salt)), range(12)))
    assert [cached_tokens("quiet"), cached_tokens("busy")] == [192, 0]
