from pathlib import Path

import pytest

from tests.support.cli import contents, names, opdsl

pytestmark = pytest.mark.usefixtures("project")


def plugin(statement="pass", **fields):
    fields = {"api_version": "1", "summary": "'faulty'", "emit": "emit"} | fields
    return f"""
        from opdsl.api import *
        def emit(context):
            context.write("first.txt", "")
            {statement}
        EMITTER = Emitter({", ".join(f"{name}={value}" for name, value in fields.items())})
    """


AT_IMPORT = {
    "missing module": ("import no_such_module", "failed to import: ModuleNotFoundError"),
    "syntax error": ("def (", "failed to import: SyntaxError"),
    "exits": ("raise SystemExit(0)", "failed to import: SystemExit"),
    "no emitter": ("", "failed to import: AttributeError"),
    "not an emitter": ("EMITTER = print", "not an opdsl.api.Emitter"),
    "later version": (plugin(api_version=2), "written for API version 2, but this opdsl has version 1"),
    "options as words": (plugin(options="('a',)"), "tuples of opdsl.api.Option"),
    "option twice": (plugin(options="(Option('a', Kind.TEXT, ''),) * 2"), "twice"),
    "option of no kind": (plugin(options="(Option('a', int, ''),)"), "no opdsl.api.Kind"),
    "constant option": (plugin(options="(Option('a', Kind.CONSTANT, ''),)"), "only annotations"),
    "features as None": (plugin(features=None), "frozenset"),
}
AT_RUN = {
    "raises": (plugin("1 / 0"), "failed: ZeroDivisionError"),
    "recurses": (plugin("emit(context)"), "failed: RecursionError"),
    "exits later": (plugin("raise SystemExit(0)"), "failed: SystemExit"),
    "raises no diagnostics": (plugin("raise SourceError([])"), "failed"),
    "reports a word as a span": (plugin("context.report.warning('here', 'a', 'b')"), "diagnostic"),
    "is a generator": (plugin("yield"), "must call `context.write`"),
    "returns its files": (plugin("return {'a': 'b'}"), "must call `context.write`"),
    "parent": (plugin("context.write('../escaped.txt', '')"), "no plain path inside its folder"),
    "deep parent": (plugin("context.write('a/../../escaped.txt', '')"), "no plain path"),
    "absolute": (plugin("import os; context.write(os.path.abspath('escaped.txt'), '')"), "no plain path"),
    "manifest": (plugin("context.write('.opdsl-manifest.json', '')"), "no plain path"),
    "nul": (plugin("context.write('a\\0', '')"), "no plain path"),
    "number": (plugin("context.write('a', 1)"), "other than text"),
    "surrogate": (plugin("context.write('a', chr(0xD800))"), "other than text"),
    "case": (plugin("context.write('First.txt', '')"), "where case is ignored"),
    "file as folder": (plugin("context.write('first.txt/a', '')"), "as a file and as a folder"),
}


@pytest.mark.parametrize("kind", AT_IMPORT | AT_RUN)
def test_a_faulty_plugin_gets_one_message_and_harms_nothing(install, kind):
    code, message = (AT_IMPORT | AT_RUN)[kind]
    install("faulty", code)
    Path("ops.opdsl").write_text("@faulty() op add(x: f32[])")
    status, _, err = opdsl("emit", "--backend", "toy", "--backend", "faulty", "--format", "concise")
    assert (status, err.count("\n")) == (1, 1)
    assert "the faulty back end (package acme-faulty)" in err
    assert message in err
    assert names() == ["ops.opdsl"]
    assert opdsl("emit", "--backend", "toy").status == 0


def test_backends_lists_the_others_and_warns_of_a_broken_one(install):
    install("faulty", "1 / 0")
    status, out, err = opdsl("backends")
    assert status == 0
    assert "\ntoy: " in out
    assert "warning[plugin-failed]: the faulty back end (package acme-faulty)" in err
    assert "acme_faulty.py:1" in err
    assert opdsl("backends", "faulty").status == 1


def test_two_plugins_of_one_name_are_both_refused(install):
    install("toy", package="other-toy")
    status, _, err = opdsl("emit", "--backend", "toy", "--format", "concise")
    assert (status, err.count("\n")) == (1, 1)
    assert "other-toy" in err
    assert "acme-toy" in err
    assert opdsl("emit", "--backend", "twin").status == 0


def test_a_built_in_keeps_its_name(install):
    install("json")
    status, _, err = opdsl("emit", "--backend", "json", "--format", "concise")
    assert (status, err.count("\n")) == (0, 1)
    assert "warning[duplicate-backend]: the json back end (package acme-json)" in err
    assert "model.json" in contents("generated/json")


def test_what_a_plugin_prints_stays_out_of_a_tools_input(install):
    install("chatty", "        print('loading')" + plugin("print('emitting')"))
    status, out, err = opdsl("emit", "--backend", "chatty", "--list-outputs")
    assert (status, out, err) == (0, "generated/chatty/first.txt\n", "loading\nemitting\n")
