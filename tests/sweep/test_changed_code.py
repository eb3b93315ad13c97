"""Results know the user's code: what a launch and `load_run` do after an edit."""

import importlib
import sys
from types import ModuleType

import numpy as np
import pytest
import tiny

import disweep
from disweep.cli import main
from disweep.results import records, user_code
from disweep.results.folder import RunFolder, find_runs
from disweep.trained import selection

METHOD = '''
from disweep.models import Objective


class Mine(Objective):
    """My method."""

    def regularizer(self, posterior):
        return posterior.kl

    def represent(self, mean, logvar):
        from edited_helper import OFFSET

        return 0 * mean + OFFSET
'''
IMAGES = np.zeros((5, 16, 16), np.uint8)


def write_method(folder, offset=1):
    (folder / "model").mkdir(parents=True, exist_ok=True)
    (folder / "model/mine.yaml").write_text("name: mine\n_target_: edited_method.Mine\nstrengths: [1]\n")
    (folder / "edited_method.py").write_text(METHOD)
    (folder / "edited_helper.py").write_text(f"OFFSET = {offset}\n")
    return folder


def launch(conf, *overrides, out="out"):
    given = {word.partition("=")[0]: word for word in ("model=mine", "metrics=none", "steps=2", *overrides)}
    _, _, *words = tiny.words(conf.parent / out, *given.values(), "cluster.workers=1")
    return main(["run", f"--config-dir={conf}", *words])


def code_of(run, conf):
    return disweep.load_run(run.path, config_dir=conf)(IMAGES)[0, 0].item()


@pytest.fixture
def conf(tmp_path):
    return write_method(tmp_path / "conf")


@pytest.fixture
def run(conf):
    assert launch(conf) == 0
    return RunFolder(tiny.only_folder(conf.parent / "out"))


def test_comments_docstrings_and_layout_are_no_change(conf, run, capsys):
    edited = METHOD.replace("My method.", "Better words.").replace(
        "0 * mean + OFFSET", "(\n0*mean  # no\n+ OFFSET)"
    )
    (conf / "edited_method.py").write_bytes(f"\ufeff# A comment.\n{edited}".replace("\n", "\r\n").encode())
    assert launch(conf) == 0
    assert "1 finished already" in capsys.readouterr().err


def test_the_digest_is_the_same_in_every_version_of_python(conf):
    user_code.search_in([str(conf)])
    assert user_code.digests({"_target_": "edited_method.Mine"}) == {
        "edited_helper.py": "64e8d905e1b4b538",
        "edited_method.py": "29810c9d020026d3",
    }


def test_a_launch_after_an_edit_names_the_file_and_changes_nothing(conf, run, capsys):
    before = run.result()
    write_method(conf, offset=2)
    assert launch(conf) == launch(conf, "dry_run=true") == 2
    assert "edited_helper.py has changed since the training of 1 run" in capsys.readouterr().err
    assert launch(conf, "changed_code=keep") == launch(conf, "changed_code=retrain", "dry_run=true") == 0
    assert "of which 1 still to do" in capsys.readouterr().out
    assert run.result() == before


def test_retraining_makes_only_those_runs_again_with_the_new_code_and_keeps_the_old(conf, run, caplog):
    assert launch(conf, "model=beta_vae") == 0
    out, before = conf.parent / "out", run.result()
    baseline = tiny.results(out)[0]
    write_method(conf, offset=2)
    assert launch(conf, "model=mine,beta_vae", "changed_code=retrain") == 0
    assert tiny.results(out) == [baseline, run.result()]
    assert [old.result() for old in find_runs(out / records.SUPERSEDED)] == [before]
    assert len(list(find_runs(out))) == 2
    assert user_code.version_of(before) != user_code.version_of(run.result())
    caplog.clear()
    assert (code_of(run, conf), caplog.messages) == (2, [])


def test_a_launch_that_is_refused_for_another_cause_moves_no_run(conf, run):
    (conf / "edited_method.py").write_text(METHOD.replace("class Mine(Objective)", "class Mine"))
    assert launch(conf, "changed_code=retrain") == 2
    assert run.has_result


def test_a_new_seed_is_told_of_the_old_ones_and_load_run_warns(conf, run, caplog):
    write_method(conf, offset=2)
    assert launch(conf, "seed=1") == 0
    assert "1 run that this launch does not name" in caplog.text
    assert code_of(run, conf) == 2
    assert "was trained by another version of edited_helper.py" in caplog.text
    assert main(["select", str(conf.parent / "out"), f"--config-dir={conf}"]) == 2


def test_neither_a_checkpoint_nor_a_shorter_run_of_old_code_is_taken_up(conf, capsys):
    assert launch(conf, "keep_checkpoint=true") == 0
    write_method(conf, offset=2)
    assert launch(conf, "steps=3") == 0
    assert "starts from the checkpoint" not in capsys.readouterr().err
    shorter = next((conf.parent / "out").rglob(records.CHECKPOINT)).parent
    for name in (records.METRICS, records.WEIGHTS):
        (shorter / name).unlink()
    write_method(conf, offset=3)
    assert launch(conf) == 2


def test_mending_a_run_that_failed_at_once_needs_no_flag(conf):
    (conf / "edited_method.py").write_text(METHOD.replace("posterior.kl", "posterior.lk"))
    assert launch(conf) != 0
    assert launch(write_method(conf)) == 0


def test_a_run_of_an_earlier_release_is_kept(conf, run):
    result = run.result()
    del result["provenance"]["user_code"]
    run.write_result(result)
    assert launch(write_method(conf, offset=2)) == 0
    assert run.result() == result


def test_an_edited_metric_is_computed_again_without_training(conf, run):
    (conf / "metrics").mkdir()
    (conf / "metrics/mine.yaml").write_text("mine:\n  _target_: edited_metric.mine\n")
    weights = run.weights_checksum()
    for value in (1, 2):
        (conf / "edited_metric.py").write_text(f"def mine(codes, factors):\n    return {value}\n")
        assert launch(conf, "metrics=mine") == 0
        assert (run.result()["scores"]["mean"], run.weights_checksum()) == ({"mine": value}, weights)


def test_each_run_gets_its_own_module_of_a_shared_name(conf, run, tmp_path):
    other = write_method(tmp_path / "other", offset=2)
    assert launch(other, out="second") == 0
    (second,) = find_runs(tmp_path / "second")
    assert [code_of(run, conf), code_of(second, other), code_of(run, conf)] == [1, 2, 1]


def test_a_module_that_the_user_imported_before_an_edit_is_read_anew(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "imported_early.py").write_text("def value(): return 1\n")
    importlib.import_module("imported_early")
    (tmp_path / "imported_early.py").write_text("def value(): return 2\n")
    user_code.digests({"_target_": "imported_early.value"})
    assert importlib.import_module("imported_early").value() == 2
    del sys.modules["imported_early"]


def test_imports_are_followed_through_a_package_and_not_into_libraries(tmp_path):
    (package := tmp_path / "my_package/inner").mkdir(parents=True)
    (package.parent / "__init__.py").write_text("from .inner.method import value\n")
    (package / "method.py").write_text("import numpy\nfrom .. import constants\ndef value(): ...\n")
    for name in ("constants.py", "unused.py"):
        (package.parent / name).write_text("A = 1\n")
    user_code.search_in([str(tmp_path)])
    files = user_code.digests({"_target_": "my_package.value"})
    assert list(files) == [f"my_package/{name}.py" for name in ("__init__", "constants", "inner/method")]


def test_an_edit_makes_python_import_no_library_again(tmp_path):
    (tmp_path / "edited_again.py").write_text("def value(): return 1\n")
    user_code.search_in([str(tmp_path)])
    targets = ["edited_again.value", "functools.partial", "tabulate.tabulate"]
    files = user_code.digests([{"_target_": target} for target in targets])
    assert {file.partition("/")[0] for file in files} == {"edited_again.py", "tabulate"}
    libraries = {name: sys.modules[name] for name in ("functools", "tabulate")}
    (tmp_path / "edited_again.py").write_text("def value(): return 2\n")
    user_code.search_in([str(tmp_path)])
    assert importlib.import_module("edited_again").value() == 2
    assert {name: sys.modules.get(name) for name in libraries} == libraries


def test_a_class_in_a_notebook_counts_with_what_it_uses_and_nothing_else(tmp_path, monkeypatch):
    cell = "SCALE = 1\nseed = 0\ndef penalty(kl): return SCALE * kl\n"
    cell += "class Mine:\n    def loss(self, kl): return penalty(kl)\n"
    edits = [
        ("", ""),
        ("seed = 0", "seed = 1  # more"),
        ("SCALE = 1", "SCALE = 2"),
        ("* kl", "+ kl"),
        ("return p", "return -p"),
    ]
    versions = []
    for number, edit in enumerate(edits):
        (path := tmp_path / f"cell{number}.py").write_text(cell.replace(*edit))
        monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
        exec(compile(path.read_text(), path, "exec"), vars(notebook))
        user_code.search_in([])
        versions.append(user_code.digests({"_target_": "__main__.Mine"})["__main__.Mine"])
    assert [versions.index(version) for version in versions] == [0, 0, 2, 3, 4]


def test_a_module_that_could_not_be_imported_has_a_version_once_it_is_mended(conf):
    (conf / "edited_method.py").write_text("class Mine(")
    assert launch(conf) == 2
    assert launch(write_method(conf)) == 0
    assert "code" in user_code.version_of(tiny.results(conf.parent / "out")[0])


def test_a_helper_in_a_plain_folder_is_read_anew(tmp_path):
    (tmp_path / "plain_folder").mkdir()
    (tmp_path / "uses_plain.py").write_text("from plain_folder import helper\ndef value(): return helper.K\n")
    for value in (1, 2):
        (tmp_path / "plain_folder/helper.py").write_text(f"K = {value}\n")
        user_code.search_in([str(tmp_path)])
        user_code.digests({"_target_": "uses_plain.value"})
        assert importlib.import_module("uses_plain").value() == value


def test_importing_a_submodule_counts_its_package(tmp_path):
    (package := tmp_path / "with_constants").mkdir()
    for name in ("__init__.py", "ops.py"):
        (package / name).write_text("K = 1\n")
    (tmp_path / "uses_ops.py").write_text("import with_constants.ops\ndef value(): ...\n")
    user_code.search_in([str(tmp_path)])
    assert "with_constants/__init__.py" in user_code.digests({"_target_": "uses_ops.value"})


def test_a_namesake_beside_the_notebook_is_named_and_is_the_one_that_counts(tmp_path, monkeypatch, caplog):
    for folder, value in ((tmp_path, 1), (tmp_path / "conf", 2)):
        folder.mkdir(exist_ok=True)
        (folder / "namesake.py").write_text(f"K = {value}\n")
    (tmp_path / "conf/uses_namesake.py").write_text("import namesake\ndef value(): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    user_code.search_in([str(tmp_path / "conf")])
    used = user_code.digests({"_target_": "uses_namesake.value"})["namesake.py"]
    assert f"{tmp_path}/namesake.py, which hides {tmp_path}/conf/namesake.py" in caplog.text
    assert (importlib.import_module("namesake").K, user_code.digests({"_target_": "namesake.K"})) == (
        1,
        {"namesake.py": used},
    )


@pytest.mark.parametrize(
    ("lines", "use"),
    [
        ("WEIGHTS = {'kl': NUMBER}", "WEIGHTS['kl']"),
        ("WEIGHTS = {'kl': 1, 'other': NUMBER}", "WEIGHTS['kl'] / sum(WEIGHTS.values())"),
        ("KINDS = {'a', NUMBER}", "KINDS"),
        ("import torch; WEIGHTS = torch.tensor([NUMBER.], requires_grad=True)", "WEIGHTS"),
        ("import argparse; flags = argparse.Namespace(beta=NUMBER)", "flags.beta"),
        ("class Base: _weight = NUMBER", "Base._weight"),
        ("class Settings: ...\nsettings = Settings(); settings.beta = NUMBER", "settings.beta"),
        ("K = NUMBER\ndef weight(k=K): return k", "weight()"),
        ("from notebook_helper import weight", "weight()"),
        ("import notebook_helper", "notebook_helper.weight()"),
    ],
)
def test_whatever_a_notebooks_class_uses_counts(tmp_path, monkeypatch, lines, use):
    versions = []
    for place, number in enumerate("112"):
        cell = f"{lines}\nclass Mine:\n    def loss(self): return {use}\n"
        for name, text in (("notebook_helper", "def weight(): return NUMBER\n"), ("__main__", cell)):
            (path := tmp_path / f"{name}{place}.py").write_text(text.replace("NUMBER", number))
            monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
            exec(compile(path.read_text(), path, "exec"), vars(module))
        user_code.search_in([])
        versions.append(user_code.digests({"_target_": "__main__.Mine"}))
    assert versions[0] == versions[1] != versions[2]


def test_a_run_that_two_versions_trained_is_of_neither(conf):
    assert launch(conf, "keep_checkpoint=true") == 0
    folder = tiny.only_folder(conf.parent / "out")
    for name in (records.METRICS, records.WEIGHTS):
        (folder / name).unlink()
    assert launch(write_method(conf, offset=2), "changed_code=keep") == 0
    assert launch(conf, "seed=1") == 0
    assert disweep.load_results(conf.parent / "out").runs["variant"].nunique() == 2
    assert (launch(conf), launch(write_method(conf))) == (2, 2)
    assert launch(write_method(conf, offset=2), "changed_code=retrain") == 0
    assert disweep.load_results(conf.parent / "out").runs["variant"].nunique() == 1


def test_a_run_that_diverged_before_an_edit_is_named(conf):
    def notes():
        return str(disweep.load_results(conf.parent / "out").notes)

    broken = METHOD.replace("posterior.kl", "posterior.kl * float('nan')")
    (conf / "edited_method.py").write_text(broken)
    assert launch(conf) == 0
    assert launch(write_method(conf), "seed=1") == 0
    assert "1 run of mine diverged under another version of edited_method.py" in notes()
    assert launch(conf, "changed_code=retrain") == 0
    assert "diverged" not in notes()


def test_a_run_whose_edited_metric_fails_does_not_pass_off_its_old_score(conf, capsys):
    (conf / "metrics").mkdir()
    (conf / "metrics/broken.yaml").write_text("broken:\n  _target_: broken_metric.broken\n")
    _, _, *words = tiny.words(conf.parent / "out", "metrics=broken", "steps=2", "cluster.workers=1")
    for value, scores, statuses in (("1", [1], []), ("undefined", [], ["failed"])):
        (conf / "broken_metric.py").write_text(f"def broken(codes, factors):\n    return {value}\n")
        results = disweep.run(*words, config_dir=conf)
        assert (list(results.runs.get("broken", [])), list(results.unfinished["status"])) == (
            scores,
            statuses,
        )
    assert "Scoring 1 run again failed" in str(disweep.load_results(conf.parent / "out").notes)
    assert main(["export", str(conf.parent / "out"), "--out", str(conf.parent / "public")]) == 0
    assert "so the export has its earlier scores" in capsys.readouterr().err


def test_the_data_of_an_edited_dataset_comes_with_a_warning_and_its_codes_are_not_kept(conf, caplog):
    source = "from disweep.datasets.sprites import Sprites\nclass Mine(Sprites):\n    edit = {}\n"
    (conf / "edited_data.py").write_text(source.format(1))
    assert launch(conf, "model=beta_vae", "dataset._target_=edited_data.Mine", "seed=0,1") == 0
    (conf / "edited_data.py").write_text(source.format(2))
    assert main(["select", str(conf.parent / "out"), f"--config-dir={conf}"]) == 0
    assert "the data of another version of edited_data.py" in caplog.text
    assert not list(conf.parent.rglob(selection.CODES))


def test_a_notebooks_logs_seeds_and_unreadable_data_are_no_edit(tmp_path, monkeypatch):
    (path := tmp_path / "cell.py").write_text(
        "import argparse, omegaconf, torch\n"
        "from disweep.models import Objective\n"
        "flags, history = argparse.Namespace(weight=1, seed=0), {'kl': []}\n"
        "unread = omegaconf.OmegaConf.create({'a': '???'}), torch.eye(2).to_sparse()\n"
        "class Mine(Objective):\n"
        "    def regularizer(self, posterior):\n"
        "        history['kl'].append(len(unread))\n"
        "        return flags.weight * posterior.kl\n"
    )
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    exec(compile(path.read_text(), path, "exec"), vars(notebook))
    (tmp_path / "model").mkdir()
    (tmp_path / "model/mine.yaml").write_text("name: mine\n_target_: __main__.Mine\nstrengths: [1]\n")
    _, _, *words = tiny.words(tmp_path / "out", "model=mine", "metrics=none", "steps=2", "cluster.workers=1")
    for notebook.flags.seed in (0, 1, 0):
        disweep.run(*words, f"seed={notebook.flags.seed}", config_dir=tmp_path)
    assert notebook.history["kl"] and list(disweep.load_results(tmp_path / "out").runs["variant"]) == ["", ""]
    notebook.flags.weight = 2
    with pytest.raises(disweep.InputError, match="has changed"):
        disweep.run(*words, config_dir=tmp_path)
