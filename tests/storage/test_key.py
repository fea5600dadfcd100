import stat

from wayfolk.storage.workspace import key_file, read_key


def test_the_key_is_made_once_for_its_owner_alone_with_advice_to_back_it_up(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.delenv("WAYFOLK_KEY")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    key = read_key()
    assert read_key() == key
    assert len(bytes.fromhex(key)) == 32
    assert stat.S_IMODE(key_file().stat().st_mode) == 0o600
    assert caplog.text.count("back it up") == 1
    assert key not in caplog.text
