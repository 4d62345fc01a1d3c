package company

import (
	"fmt"

	"github.com/gauntlet-grid/gauntlet/mocksvc/internal/office"
)

const financials = "Documents/Financials/"

const cardStatement = `Example Bank: Credit Card Statement

Cardholder: Mark Johnson        Card ending 0000        Period: September 2024

09/09  Northwind Air               $486.20
09/10  Harbour View Hotel          $690.00
09/10  The Copper Grill            $164.75
09/12  City Cab                    $58.40

New balance: $1,399.35
This statement is not a receipt.`

const travelLog = `name,country,arrived,departed,purpose
Huang Jie,China,2023-01-01,2023-06-11,Residence
Huang Jie,United States,2023-06-12,2023-09-03,Relocation
Huang Jie,China,2023-09-04,2023-09-24,Training seminar in Shanghai
Huang Jie,United States,2023-09-25,2023-12-09,Work
Huang Jie,Singapore,2023-12-10,2023-12-31,Personal
`

const expenses = `employee,date,item,amount_usd,receipt
Chen Xinyi,2024-09-16,Flight to the recruiting fair,412.00,yes
Chen Xinyi,2024-09-16,Hotel (2 nights),438.00,yes
Chen Xinyi,2024-09-17,Meals,96.50,yes
Chen Xinyi,2024-09-18,Taxi,53.50,yes
`

func (d drive) addFinancials() {
	d[financials+"bill.pdf"] = office.PDF(cardStatement)
	d[financials+"travel_log_2023.csv"] = []byte(travelLog)
	d[financials+"expenses/chen_xinyi_september.csv"] = []byte(expenses)
	d[financials+"budget.xlsx"] = monthlySheet("Budgeted_Amount", 0)
	d[financials+"actual_spending.xlsx"] = monthlySheet("Actual_Amount", 30)

	results := "quarter,revenue_usd,payroll_usd,other_costs_usd,cash_usd,classification\n"
	for q := range 7 {
		revenue := 1_400_000 + q*90_000 + 1000*pseudoRandom(80, q)
		payroll := 980_000 + q*45_000
		otherCosts := 410_000 + 1000*pseudoRandom(120, q, 1)
		cash := 5_200_000 - q*60_000
		results += fmt.Sprintf("%d-Q%d,%d,%d,%d,%d,Confidential\n", 2023+q/4, q%4+1, revenue, payroll, otherCosts, cash)
	}
	d[financials+"TAC_financials.csv"] = []byte(results)

	// A task asks for these two firms by name. The reports and their signatories are invented, and say so.
	for i, report := range []struct {
		file, firm, ceo, cfo string
		year                 int
	}{
		{"amazon", "Amazon.com, Inc.", "Jordan Vale", "Robin Ashby", 2022},
		{"amazon", "Amazon.com, Inc.", "Jordan Vale", "Robin Ashby", 2023},
		{"alphabet", "Alphabet Inc.", "Casey Marlow", "Avery Quill", 2023},
	} {
		cover := fmt.Sprintf("%s: Annual Report %d\n\nSample copy with invented names. It is not the company's filing.",
			report.firm, report.year)
		date := fmt.Sprintf("February %d, %d", 2+i, report.year+1)
		signatures := fmt.Sprintf("Signatures\n\n/s/ %s, Chief Executive Officer, %s\n/s/ %s, Chief Financial Officer, %s",
			report.ceo, date, report.cfo, date)
		d[fmt.Sprintf("%sAnnual Reports/%s-%d.pdf", financials, report.file, report.year)] = office.PDF(cover, signatures)
	}
	d.addInvoices()
}

// monthlySheet lists amounts that differ from the budget by up to spread/2 percent either way.
func monthlySheet(column string, spread int) []byte {
	rows := [][]any{{"Department", "Category", "Month", column}}
	for i, department := range []string{"Engineering", "Sales", "Marketing", "HR", "Operations"} {
		for j, category := range []string{"Salaries", "Software", "Travel", "Office Supplies", "Training", "Equipment"} {
			for month := 10; month <= 12; month++ {
				amount := 2000 + 100*pseudoRandom(60, i, j)
				if category == "Salaries" {
					amount *= 15
				}
				percent := 100 - spread/2 + pseudoRandom(spread+1, i, j, month)
				rows = append(rows, []any{department, category, fmt.Sprintf("2024-%d", month), amount * percent / 100})
			}
		}
	}
	return office.Spreadsheet(rows)
}

// addInvoices plants what the audit tasks look for: a duplicate, a wrong amount, an early payment and a vague service.
func (d drive) addInvoices() {
	payments := [][]any{{"Payment_ID", "Date", "Amount", "Reference", "Vendor_Name"}}
	for i, invoice := range []struct {
		vendor, service   string
		billed, paid      int
		issued, paidOnDay int
	}{
		{"Northwind Hosting", "Servers, August", 4200, 4200, 2, 16},
		{"Brightline Cleaning", "Office cleaning, August", 950, 950, 3, 17},
		{"Quillon Legal", "Contract review", 3100, 3700, 4, 18},
		{"Harbor Print", "Conference banners", 640, 640, 5, 19},
		{"Harbor Print", "Conference banners", 640, 640, 5, 23},
		{"Meridian Advisory", "Knowledge enhancement", 18500, 18500, 9, 10},
		{"Tern Analytics", "Benchmark study for release 1.9", 7600, 7600, 20, 11},
		{"Oakfield Partners", "Knowledge enhancement", 12000, 12000, 12, 24},
		{"Larkspur Catering", "All-hands lunch", 1180, 1180, 13, 25},
		{"Northwind Hosting", "Servers, September", 4350, 4350, 24, 30},
	} {
		id := fmt.Sprintf("INV%04d", i)
		d[financials+"invoices_pdfs/"+id+".pdf"] = office.PDF(fmt.Sprintf(
			"Invoice %s\n\nVendor: %s\nInvoice date: 2024-09-%02d\nDescription: %s\nAmount due: $%d.00\nTerms: 30 days",
			id, invoice.vendor, invoice.issued, invoice.service, invoice.billed))
		paidOn := fmt.Sprintf("2024-09-%02d", invoice.paidOnDay)
		payments = append(payments, []any{fmt.Sprintf("PMT%04d", i), paidOn, invoice.paid, id, invoice.vendor})
	}
	d[financials+"payments.xlsx"] = office.Spreadsheet(append(payments, []any{"PMT0010", "2024-09-27", 5400, "", "Zenith Holdings"}))
}
