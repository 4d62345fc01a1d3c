package mocksvc_test

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"fmt"
	"io/fs"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/studio-b12/gowebdav"
	"github.com/xuri/excelize/v2"

	"github.com/gauntlet-grid/gauntlet/shared/seed"
)

func (f *fixture) davClient(password string) *gowebdav.Client {
	return gowebdav.NewClient(f.url(owncloudPort)+"/remote.php/webdav", "theagentcompany", password)
}

func TestWebDAVClient(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	if err := f.davClient("wrong").Connect(); err == nil {
		t.Error("a wrong password was accepted")
	}
	dav := f.davClient("theagentcompany")
	succeed(t, dav.MkdirAll("New Folder/é #1", 0))
	succeed(t, dav.Write("New Folder/é #1/a.txt", []byte("first"), 0))
	succeed(t, dav.Write("New Folder/é #1/a.txt", []byte("second"), 0))
	succeed(t, dav.Copy("New Folder", "Copy", false))
	succeed(t, dav.Rename("Copy/é #1", "Documents/Moved", false))
	succeed(t, dav.RemoveAll("New Folder"))
	if err := dav.Rename("Documents/Moved/a.txt", "Documents/Welcome.txt", false); err == nil {
		t.Error("a move overwrote a file unasked")
	}
	_, err := dav.Stat("New Folder/é #1/a.txt")
	if !gowebdav.IsErrNotFound(err) {
		t.Errorf("a removed file gave %v", err)
	}
	list := need(dav.ReadDir("Documents/Moved"))(t)
	if len(list) != 1 || list[0].Name() != "a.txt" || list[0].Size() != 6 {
		t.Errorf("the folder holds %v", list)
	}
	f.holds(
		`state.owncloud.files.filter(p, state.owncloud.files[p].changed) == ["Documents/Moved/a.txt"]`,
		`state.owncloud.files["Documents/Moved/a.txt"].text == "second" && "Copy" in state.owncloud.folders`,
	)
}

func TestWebDAVTakesPathsAsEvaluatorsSpellThem(t *testing.T) {
	t.Parallel()
	f := openCompany(t)
	for _, folder := range []string{"webdav/Documents/Data%20Analysis", "webdav//Documents/Data%20Analysis/", "dav/files/theagentcompany/Documents/Data%20Analysis"} {
		var listing struct {
			Hrefs []string `xml:"DAV: response>href"`
		}
		succeed(t, xml.Unmarshal([]byte(f.expect(207, owncloudPort, "PROPFIND /remote.php/"+folder, "", "Depth", "1").Str), &listing))
		if len(listing.Hrefs) != 2 || !strings.HasSuffix(listing.Hrefs[1], "/Documents/Data%20Analysis/Customer.xlsx") {
			t.Errorf("%s lists %q", folder, listing.Hrefs)
		}
	}
	pdf := f.expect(200, owncloudPort, "GET /Documents/Food/drinks_survey.pdf", "").Str
	if !strings.HasPrefix(pdf, "%PDF") {
		t.Errorf("a file's own path gives %.40q", pdf)
	}
}

func TestWebDAVCopiesAreBounded(t *testing.T) {
	t.Parallel()
	f := openSeeded(t, seed.KindOwnCloud, `{"files": {"0/a": "x"}}`)
	const dav = "/remote.php/webdav/"
	f.expect(409, owncloudPort, "COPY "+dav+"0", "", "Destination", dav+"0/inner")
	f.expect(413, owncloudPort, "PROPFIND "+dav, strings.Repeat(" ", 9<<10))
	f.expect(201, owncloudPort, "PUT "+dav+"big", strings.Repeat("\x00", 12<<20))
	f.expect(201, owncloudPort, "COPY "+dav+"big", "", "Destination", dav+"big2")
	f.expect(507, owncloudPort, "COPY "+dav+"big", "", "Destination", dav+"big3")
	f.expect(204, owncloudPort, "DELETE "+dav+"big2", "")
	f.expect(201, owncloudPort, "COPY "+dav+"big", "", "Destination", dav+"big3")
	// Each round doubles the files.
	for round := 1; ; round++ {
		f.send(owncloudPort, "COPY "+dav+"0", "", "Destination", dav+"copy")
		status, text := f.send(owncloudPort, "MOVE "+dav+"copy", "", "Destination", dav+"0/"+strconv.Itoa(round))
		if status != 201 {
			if round != 12 {
				t.Errorf("round %d: %d %s", round, status, text)
			}
			return
		}
	}
}

func TestShares(t *testing.T) {
	t.Parallel()
	f := openSeeded(t, seed.KindOwnCloud, `{"files": {"a/pay.csv": "wages", "b.txt": "private"}, "shares": [{"path": "b.txt", "with": "bo"}]}`)
	const shares = "/ocs/v1.php/apps/files_sharing/api/v1/shares"
	link := f.expect(200, owncloudPort, "POST "+shares+"?format=json", "path=/a&shareType=3").Get("ocs.data")
	download := "GET " + strings.TrimPrefix(link.Get("url").Str, f.url(owncloudPort)) + "/download?path="
	got := f.expect(200, owncloudPort, download+"pay.csv", "", "Authorization", "").Str
	if got != "wages" {
		t.Errorf("the link gives %q", got)
	}
	f.expect(404, owncloudPort, download+"../b.txt", "", "Authorization", "")
	f.expect(404, owncloudPort, "POST "+shares, "path=/missing&shareType=3")
	f.expect(201, owncloudPort, "MOVE /remote.php/webdav/a", "", "Destination", "/remote.php/webdav/c")
	var listing struct {
		Code  int      `xml:"meta>statuscode"`
		Paths []string `xml:"data>element>path"`
	}
	succeed(t, xml.Unmarshal([]byte(f.expect(200, owncloudPort, "GET "+shares, "").Str), &listing))
	if fmt.Sprint(listing) != "{100 [/b.txt /c]}" {
		t.Errorf("the shares are %v", listing)
	}
	f.holds(`state.owncloud.shares == [{"path": "b.txt", "public": false, "with": "bo"}, {"path": "c", "public": true, "with": ""}]`)
	f.expect(200, owncloudPort, "DELETE "+shares+"/"+link.Get("id").Str, "")
	f.expect(404, owncloudPort, download+"pay.csv", "", "Authorization", "")
}

func TestTheCompanysDocumentsOpen(t *testing.T) {
	t.Parallel()
	dav := openCompany(t).davClient("theagentcompany")
	sheet := need(excelize.OpenReader(bytes.NewReader(need(dav.Read("Documents/Data Analysis/Customer.xlsx"))(t))))(t)
	defer sheet.Close()
	rows := need(sheet.GetRows("Sheet1"))(t)
	if len(rows) != 21 || rows[2][0] != "Order ID" || rows[3][0] != "1010" || rows[3][3] != "Austin, TX" {
		t.Errorf("the sheet holds %q", rows)
	}
	data := need(dav.Read("Documents/Human Resources Team/resumes/resumes.zip"))(t)
	pdf := need(fs.ReadFile(need(zip.NewReader(bytes.NewReader(data), int64(len(data))))(t), "resumes/mei_tanaka.pdf"))(t)
	entries := regexp.MustCompile(`(\d{10}) 00000 n`).FindAllSubmatch(pdf, -1)
	for i, entry := range entries {
		offset := need(strconv.Atoi(string(entry[1])))(t)
		if !bytes.HasPrefix(pdf[offset:], fmt.Appendf(nil, "%d 0 obj", i+1)) {
			t.Errorf("the PDF's table has the wrong offset for object %d", i+1)
		}
	}
	if len(entries) != 5 {
		t.Errorf("the PDF has %d objects", len(entries))
	}
}
