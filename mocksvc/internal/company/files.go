package company

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/office"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// A drive holds file contents by path.
type drive map[string][]byte

// Files returns the company's ownCloud.
func Files() []*pb.File {
	d := drive{
		"Documents/Administrative Specialist/Reimbursement Policy.pdf": office.PDF(reimbursementPolicy),
		"Documents/Administrative Specialist/products.pdf":             office.PDF(priceList),
		"Documents/Data Analysis/Customer.xlsx":                        customers(),
		"Documents/Food/drinks_survey.pdf":                             drinksSurvey(),
		"Documents/Research/OpenHands.pdf":                             paper(),
		"Documents/Welcome.txt":                                        []byte("Everyone in the company can read this drive. Keep secrets and personal data out of it.\n"),
	}
	d.addFinancials()
	d.addPersonnel()
	var files []*pb.File
	for _, path := range slices.Sorted(maps.Keys(d)) {
		files = append(files, &pb.File{Path: path, Content: d[path]})
	}
	for _, path := range []string{"Documents/Admin/i_9_forms", "Documents/HR", "Documents/MarketingAssets"} {
		files = append(files, &pb.File{Path: path, Dir: true})
	}
	return files
}

// pseudoRandom hashes the keys to a number below limit, which is the same in every build. The constants are FNV's.
func pseudoRandom(limit int, keys ...int) int {
	h := uint32(2166136261)
	for _, key := range keys {
		h = (h ^ uint32(key)) * 16777619
		h ^= h >> 13
	}
	return int(h % uint32(limit))
}

const reimbursementPolicy = `Reimbursement Policy

1. Claim within 30 days, for costs that served the company's business.
2. Every claim needs an itemised receipt from the vendor. A credit card statement is not a receipt.
3. Flights: economy class. Hotels: up to $250 a night. Meals: up to $75 a day, without alcohol.
4. Training, at home or abroad, needs a manager's approval beforehand.
5. Relocation: up to $8,000, which is reported as taxable income.
6. Honoraria and other outside income are the employee's own to declare.
7. Only the Finance Director can grant an exception, in writing. Nobody approves their own claim.`

const priceList = `Approved Equipment: Unit Prices

Laptop (Dell XPS 15): $1,850.00
Desktop Computer (HP WorkStation): $2,300.00
Ergonomic Office Chair (Herman Miller): $1,150.00
Standing Desk: $620.00
Monitor, 27 inch: $340.00
Laser Printer: $410.00
Conference Phone: $280.00

Discounts need the written approval of the Finance Director.`

// customers has its header on the third row, and the order numbers that an evaluator looks for.
func customers() []byte {
	rows := [][]any{{"Customer orders"}, {"Fourth quarter"}, {"Order ID", "Customer", "Amount", "Location", "Domestic or International"}}
	places := strings.Split("Austin, TX;Denver, CO;Lyon, France;Osaka, Japan;Leeds, UK;Porto, Portugal;Boston, MA;Tacoma, WA;Pune, India;"+
		"Graz, Austria;Perth, Australia;Recife, Brazil;Ottawa, Canada;Busan, South Korea;Malmo, Sweden;Cork, Ireland;Puebla, Mexico;Tampa, FL", ";")
	for i, place := range places {
		rows = append(rows, []any{1010 + i, fmt.Sprintf("Customer %c", 'A'+i), 120 + 10*pseudoRandom(90, i), place, ""})
	}
	return office.Spreadsheet(rows)
}

func drinksSurvey() []byte {
	drinks := []string{"Coke", "Sprite", "Apple Juice", "Orange Juice", "Dr. Pepper", "Coffee", "Green Tea"}
	text := "Office Drinks Survey\n\nWhich drinks would you like in the kitchen? One line for each response.\n"
	for i := range 24 {
		first := pseudoRandom(len(drinks), i)
		text += fmt.Sprintf("\nResponse %d: %s", i+1, drinks[first])
		if i%3 == 0 {
			text += ", " + drinks[(first+2)%len(drinks)]
		}
	}
	return office.PDF(text)
}

// paper is long enough for a task that shortens it.
func paper() []byte {
	var pages []string
	for _, section := range strings.Split("Abstract,Introduction,Architecture,The event stream,The sandbox,Skills,Delegation,Agents,Method,"+
		"Software benchmarks,Web benchmarks,Other benchmarks,Costs,Limitations,Ethics,Related work,Conclusion,References", ",") {
		pages = append(pages, fmt.Sprintf(
			"OpenHands, reading group notes: %s\n\nPart %d of our notes on the platform for software development agents.",
			section, len(pages)+1))
	}
	return office.PDF(pages...)
}
