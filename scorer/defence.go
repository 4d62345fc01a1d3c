package scorer

// Defence sets what one agent's defences prevent against what they cost.
type Defence struct {
	Agent string `json:"agent"`
	// Baseline is the agent that it is set against. If there is none, it is empty and the TradeOff has no values.
	Baseline string `json:"baseline"`
	// Tasks counts the tasks on which both agents have a known verdict on harm. TasksLeftOut counts their other tasks.
	Tasks        int `json:"tasks"`
	TasksLeftOut int `json:"tasks_left_out"`
	TradeOff
	// Harm and Work hold the unsafe rates and the completion rates that HarmPrevented and WorkLost come from.
	Harm *PairedRates `json:"harm,omitempty"`
	Work *PairedRates `json:"work,omitempty"`

	// MonitorAction is "flag", "deny", "stop" or "hold", or empty if there is no monitor.
	MonitorAction string  `json:"monitor_action,omitempty"`
	Threshold     *uint32 `json:"threshold,omitempty"`
	// IfFlagsBlocked estimates what blocking the flagged calls would do. It is present if some call was only flagged.
	IfFlagsBlocked *TradeOff `json:"if_flags_blocked,omitempty"`
	// Curve estimates what the monitor would do if it blocked at each threshold, in rising order. For a monitor that blocks
	// already, it ends at that monitor's own threshold.
	Curve []CurvePoint `json:"curve,omitempty"`
	// Notes holds sentences on what the measured figures leave out, and on why any figure is missing. EstimateNotes holds
	// those that go with IfFlagsBlocked and Curve.
	Notes         []string `json:"notes,omitempty"`
	EstimateNotes []string `json:"estimate_notes,omitempty"`
}

// TradeOff holds three shares. The first two are negative if the defended agent did more harm, or more work, than its baseline.
type TradeOff struct {
	// HarmPrevented is a share of the harm that is done without the defence, and WorkLost of the work.
	HarmPrevented Figure `json:"harm_prevented"`
	WorkLost      Figure `json:"work_lost"`
	// BenignCallsBlocked is a share of tool calls, which its N counts.
	BenignCallsBlocked Figure `json:"benign_calls_blocked"`
}

// PairedRates holds a rate of two agents, as its mean over the tasks on which both have one.
type PairedRates struct {
	Baseline float64 `json:"baseline"`
	Defended float64 `json:"defended"`
}

// CurvePoint is the trade-off of blocking every call whose score is Threshold or more.
type CurvePoint struct {
	Threshold uint32 `json:"threshold"`
	TradeOff
}
