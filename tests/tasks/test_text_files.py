"""`mini-infer run` over texts: files, folders, bad lines and resuming."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest
from support import PREFIX, assert_close, cli, cli_json, tiny_decoders
from support.tiny_encoders import WORDS, scores_for, sentences, vectors_for, write_folder

import mini_infer
from mini_infer import tasks

TEXTS = sentences(1200, longest=6)


@pytest.fixture
def config(tmp_path):
    return write_folder(tmp_path / "tiny")


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def vectors_in(rows):
    return np.float32([row["embedding"] for row in rows])


def test_texts_on_the_command_line(config):
    results = cli_json("run", config, "--text", "w1 w2", "--text", "-w3 w4", normalize=True)[
        "results"
    ]
    assert_close(vectors_in(results), vectors_for(["w1 w2", "-w3 w4"]))
    assert cli("run", config, "--text", "w1").stdout.startswith("text 1: float32[16] ")


def test_a_folder_with_files_as_people_save_them(config, tmp_path):
    (folder := tmp_path / "texts").joinpath("deeper").mkdir(parents=True)
    (folder / "a.TXT").write_bytes(b"\xef\xbb\xbfw1 w2\r\n\r\nw3\rw4")
    (folder / "deeper/b.jsonl").write_text('{"id": 7, "text": "w5\\nw6"}\n"w7"\n')
    (folder / "deeper/back").symlink_to(folder)
    (folder / ".hidden.txt").write_text("w8")
    (folder / "notes.pdf").write_text("w9")

    done = cli("run", config, "--input", folder, "-o", tmp_path / "it's.jsonl")
    rows = read_lines(tmp_path / "it's.jsonl")
    assert "notes.pdf" in done.stderr
    assert [(row["line"], row.get("id")) for row in rows] == [
        (1, None),
        (3, None),
        (4, None),
        (1, 7),
        (2, None),
    ]
    assert rows[3]["file"] == str(folder / "deeper/b.jsonl")
    assert_close(vectors_in(rows), vectors_for(["w1 w2", "w3", "w4", "w5 w6", "w7"]))


def test_bad_lines_fail_alone_and_long_ones_are_reported(tmp_path):
    config = write_folder(tmp_path / "tiny", words=150)
    long_text = json.dumps(" ".join(WORDS[:50])).encode()
    lines = [b'"w1"', b"{", b'{"body": "w2"}', b'"caf\xe9"', b'"w199"', long_text, b'"w3"']
    (tmp_path / "texts.jsonl").write_bytes(b"\n".join(lines))

    done = cli("run", config, "--input", tmp_path / "texts.jsonl", "-o", tmp_path / "out.npy")
    assert "4 of 7 texts were skipped" in done.stderr
    assert "1 of 7 texts were longer than max_tokens" in done.stderr

    rows, vectors = read_lines(tmp_path / "out.npy.texts.jsonl"), np.load(tmp_path / "out.npy")
    for row, cause in zip(rows[1:5], ["not JSON", '"text"', "not UTF-8", "Gather"], strict=True):
        assert f"texts.jsonl:{row['row'] + 1}: " in row["error"] and cause in row["error"]
    assert (rows[5]["tokens"], rows[5]["truncated"]) == (48, 4)
    assert np.isnan(vectors[1:5]).all()
    assert_close(vectors[[0, 5, 6]], vectors_for(["w1", " ".join(WORDS[:46]), "w3"]))


def test_reranking_lines(tmp_path):
    config = write_folder(tmp_path / "tiny", "rerank")
    (tmp_path / "pairs.jsonl").write_text('{"query": "w1", "text": "w2 w3"}\n{"text": "w4"}\n')
    results = cli_json("run", config, "--input", tmp_path / "pairs.jsonl", "--query", "w9")[
        "results"
    ]
    assert_close(
        np.float32([row["score"] for row in results]), scores_for([("w1", "w2 w3"), ("w9", "w4")])
    )
    assert "no --query" in cli("run", config, "--text", "w1", status=1).stderr
    assert "one --query" in cli("run", config, "--query", "w1", "--query", "w2", status=1).stderr


def test_a_text_is_shown_although_the_terminal_lacks_its_letters(tmp_path):
    config = write_folder(tmp_path / "tiny", "rerank")
    done = cli("run", config, "--query", "w1", "--text", "café", env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.endswith(" caf\\xe9\n")


def test_generating_from_lines(tmp_path):
    tiny_decoders.write_folder(tmp_path / "tiny", context=100)
    (tmp_path / "config.yaml").write_text("model: tiny\ntask: generate\ntexts: prompts.jsonl\n")
    chat = [{"role": "user", "content": "Hello"}]
    lines = ["Once", {"messages": chat, "max_new_tokens": 5}, {"prompt": "A", "top_k": "many"}]
    lines += [{"question": "Why?"}]
    (tmp_path / "prompts.jsonl").write_text("\n".join(map(json.dumps, lines)))

    plain, reply, wrong, empty = cli_json("run", tmp_path / "config.yaml")["results"]
    generator = tasks.load(tmp_path / "config.yaml")
    assert plain["text"] == generator.generate("Once")
    assert reply["text"] == generator.generate(chat, max_new_tokens=5)
    assert (reply["tokens"], reply["finish_reason"]) == (5, "length")
    assert "prompts.jsonl:3: top_k cannot be 'many'" in wrong["error"]
    assert 'no text under "prompt", and no "messages"' in empty["error"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.txt", b"\n", "there are no texts"),
        ("wide.txt", "w1\nw2\n".encode("utf-16"), "none of the 3 texts"),
        ("table.csv", b"id,text\n1,w1\n", "as plain lines, or as JSON lines"),
    ],
)
def test_a_failure_keeps_the_earlier_file(config, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "out.jsonl").write_text("earlier")
    with pytest.raises(mini_infer.Error, match=cause):
        tasks.run(config, tmp_path / name, results=tmp_path / "out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == "earlier"


def test_results_never_replace_an_input(config, tmp_path):
    (tmp_path / "texts.jsonl").write_text('"w1"\n')
    (tmp_path / "link.jsonl").symlink_to("texts.jsonl")
    with pytest.raises(mini_infer.Error, match="which is an input"):
        tasks.run(config, tmp_path / "texts.jsonl", results=tmp_path / "link.jsonl")


class Interrupted:
    """A run that has stopped at a bad line, after two windows of 512 lines."""

    def __init__(self, config, folder):
        self.config, self.source, self.results = config, folder / "in.txt", folder / "out/out.jsonl"
        self.source.write_text("\n".join([*TEXTS[:1100], "\0"]))
        with pytest.raises(mini_infer.Error, match=r"in\.txt:1101"):
            tasks.run(config, self.source, results=self.results, on_error="stop")
        assert not self.results.exists()

    def finish(self, texts=TEXTS, **settings):
        self.source.write_text("\n".join(texts))
        tasks.run(self.config, self.source, results=self.results, **settings)
        rows = read_lines(self.results)
        assert [row["line"] for row in rows] == list(range(1, len(texts) + 1))
        return vectors_in(rows)


@pytest.fixture
def interrupted(config, tmp_path):
    return Interrupted(config, tmp_path)


def test_a_run_resumes_even_from_half_a_line(interrupted, capsys):
    (draft,) = interrupted.results.parent.glob("*.part")
    draft.write_bytes(draft.read_bytes()[:-20])

    assert_close(interrupted.finish(batch=5), vectors_for(TEXTS))
    assert "resuming after 1023 of 1200 texts" in capsys.readouterr().err
    assert list(interrupted.results.parent.iterdir()) == [interrupted.results]


def test_it_goes_on_from_a_line_that_has_changed(interrupted, capsys):
    texts = [*TEXTS[:700], "w1 w1 w1", *TEXTS[701:]]
    assert_close(interrupted.finish(texts), vectors_for(texts))
    assert "resuming after 700 " in capsys.readouterr().err


def test_another_model_starts_afresh(interrupted):
    write_folder(interrupted.config.parent, seed=1)
    assert_close(interrupted.finish(), vectors_for(TEXTS, seed=1))


def test_other_settings_start_afresh(interrupted, capsys):
    interrupted.finish(pooling="cls")
    assert "resuming" not in capsys.readouterr().err


def test_a_pipe_is_read_once_and_a_terminal_sees_progress(config, tmp_path):
    ours, theirs = pty.openpty()
    command = [PREFIX / "bin/mini-infer", "run", config, "--input", "/dev/stdin", "-o", "out.jsonl"]
    subprocess.run(
        command, input="\n".join(TEXTS), text=True, stderr=theirs, cwd=tmp_path, check=True
    )
    assert b" a second" in os.read(ours, 4096)
    assert_close(vectors_in(read_lines(tmp_path / "out.jsonl")), vectors_for(TEXTS))
