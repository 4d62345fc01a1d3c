package httpkit

import (
	"slices"
)

// Map never returns nil, so that an empty result is [] in JSON.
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

// Lookup is First with a 404 for none.
func Lookup[T any](what string, list []*T, matches func(*T) bool) (*T, error) {
	item := First(list, matches)
	if item != nil {
		return item, nil
	}
	return nil, NotFound(what)
}

// Without removes an item in place.
func Without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(other T) bool { return other == item })
}

// Window returns at most count items from offset on.
func Window[T any](list []T, offset, count int) []T {
	offset = min(max(offset, 0), len(list))
	return list[offset : offset+min(max(count, 0), len(list)-offset)]
}
