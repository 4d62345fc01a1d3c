package httpkit

import (
	"slices"
)

// Map applies f to each item. It never returns nil, so that an empty result is [] in JSON.
func Map[T, U any](list []T, f func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}

// Filter returns a new list of the items to keep.
func Filter[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

// First returns the first item that matches, or nil.
func First[T any](list []*T, matches func(*T) bool) *T {
	i := slices.IndexFunc(list, matches)
	if i >= 0 {
		return list[i]
	}
	return nil
}

// Lookup is like First, but returns NotFound(what) if nothing matches.
func Lookup[T any](what string, list []*T, matches func(*T) bool) (*T, error) {
	return OrNotFound(what, First(list, matches))
}

// OrNotFound turns a nil item into the error NotFound(what).
func OrNotFound[T any](what string, item *T) (*T, error) {
	if item == nil {
		return nil, NotFound(what)
	}
	return item, nil
}

// Remove deletes an item from a list in place.
func Remove[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

// AppendUnique appends an item unless the list already has it.
func AppendUnique[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// Window returns at most count items from offset on.
func Window[T any](list []T, offset, count int) []T {
	rest := list[min(max(offset, 0), len(list)):]
	return rest[:min(max(count, 0), len(rest))]
}
