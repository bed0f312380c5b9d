import io
import zipfile

from django.core.files.uploadedfile import SimpleUploadedFile
from playwright.sync_api import expect

from memories.transfer import driver, jobs
from tests.browser import serious_violations, signed_in_client
from tests.cast import person
from tests.transfer.conftest import by_title, files_of


def zipped(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def chosen(name, data):
    return {"name": name, "mimeType": "application/octet-stream", "buffer": data}


def test_a_zip_is_previewed_imported_given_a_file_and_exported(browse, admin, storage):
    person("maya", "admin")
    page = browse("maya")
    files = {"Handbook/Leave/a.md": "# Holidays", "Handbook/<i>bad.md": "---\nimportance: 7\n---\nText"}
    page.goto("/import?path=root")
    page.get_by_label("Files, or one zip").set_input_files(chosen("Handbook.zip", zipped(files)))
    page.get_by_role("button", name="Preview").click()
    expect(page.locator(".notice.warning")).to_contain_text("1 new client: root.leave")
    expect(page.get_by_text("<i>bad.md")).to_be_visible()
    assert (by_title(admin), serious_violations(page)) == ({}, [])

    page.get_by_label("In a new folder there").fill("Staff Handbook")
    page.get_by_role("button", name="Preview again").click()
    expect(page.locator(".notice")).to_contain_text("root.staff-handbook")
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_role("heading", name="Imported Handbook.zip")).to_be_visible()
    memory = by_title(admin)["Holidays"]
    assert (memory["path"], memory["author"], storage()) == ("root.staff-handbook.leave", "maya", [])

    page.goto(f"/memories/{memory['id']}")
    page.get_by_label("Add files").set_input_files(chosen("page.html", b"<script>throw 1</script>"))
    page.get_by_role("button", name="Attach").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="page.html").click()
    assert download.value.path().read_bytes() == b"<script>throw 1</script>"
    assert serious_violations(page) == []

    page.goto("/export")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert any(name.endswith(".files/page.html") for name in zipfile.ZipFile(download.value.path()).namelist())


def test_an_import_pauses_between_stretches_and_is_its_uploaders_alone(admin, monkeypatch):
    monkeypatch.setattr(driver, "_BATCH_ITEMS", 2)
    monkeypatch.setattr(jobs, "_TIMES_THE_SEEK", 0)
    monkeypatch.setattr(jobs, "STRETCH_SECONDS", 0)
    person("maya", "write", "root.acme"), person("tom", "admin")
    maya = signed_in_client("maya")
    files = [SimpleUploadedFile(name, name.encode()) for name in ("a.md", "b.md", "c.pdf")]
    url = maya.post("/import", {"files": files, "path": "root.acme"})["Location"]
    assert maya.post(f"{url}/confirm").status_code == 409
    for step in ("advance", "advance", "confirm", "advance"):
        maya.post(f"{url}/{step}")
    assert sorted(by_title(admin)) == ["a", "b"]
    assert "2 of 3 done" in maya.get("/import").text
    assert signed_in_client("tom").post(f"{url}/advance").status_code == 404
    maya.post(f"{url}/advance")
    assert files_of(admin, by_title(admin)["c.pdf"]["id"]) == {"c.pdf": b"c.pdf"}
    assert "Not finished" not in maya.get("/import").text


def test_a_file_that_is_no_zip_and_a_missing_folder_are_explained(firm):
    person("maya", "admin")
    maya = signed_in_client("maya")
    assert "not a zip" in maya.post("/import", {"files": SimpleUploadedFile("a.zip", b"Text")}).text
    url = maya.post("/import", {"files": SimpleUploadedFile("a.md", b"Text")})["Location"]
    assert "Documents need a folder" in maya.post(f"{url}/advance", follow=True).text


def test_a_reader_may_download_a_list_but_not_import_or_attach(writer):
    id = writer.remember("Listed", type="fact")["id"]
    writer.remember("Filtered out")
    person("rita", "read", "root.acme")
    rita = signed_in_client("rita")
    assert "/export/memories.csv?type=fact" in rita.get("/memories?type=fact").text
    listed = rita.get("/export/memories.csv?type=fact").getvalue().decode()
    assert ("Listed" in listed, "Filtered out" in listed) == (True, False)
    assert rita.get("/import").status_code == 403
    assert "Add files" not in rita.get(f"/memories/{id}").text
    assert rita.post(f"/memories/{id}/attachments", {"files": SimpleUploadedFile("a.txt", b"A")}).status_code == 403
