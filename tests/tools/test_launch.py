import sys

LATE = ("workspace.drafts", "workspace.search", "tools.mcp", "llm.protocols.anthropic", "settings.foreign")


def test_an_agent_is_built_without_what_only_a_call_or_another_provider_needs(project, server):
    project.connect(server.url())
    code = "import sys, handrail; handrail.build_agent().close(); print(*sys.modules)"

    loaded = project.finish(project.start("-c", code, program=sys.executable)).stdout.split()

    assert "handrail.tools.files" in loaded
    assert [name for name in LATE if f"handrail.{name}" in loaded] == []
