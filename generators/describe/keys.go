package main

import (
	"fmt"
	"reflect"
	"strings"
)

// keys prints the path and the type of each value in a config file. In a path, * is any key and [] any item.
func keys(path, format string, t reflect.Type) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, ownJSON := reflect.PointerTo(t).MethodByName("UnmarshalJSON")
	_, ownText := reflect.PointerTo(t).MethodByName("UnmarshalText")
	switch {
	case t.Name() == "Duration" && t.Kind() == reflect.Struct:
		fmt.Println(path, "duration")
	case ownJSON || ownText || t.Kind() == reflect.Interface:
		fmt.Println(path, "any")
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			field := t.Field(i)
			name, _, _ := strings.Cut(field.Tag.Get(format), ",")
			if name == "" && field.Anonymous {
				keys(path, format, field.Type)
			} else if name == "" && field.IsExported() {
				keys(path+"/"+field.Name, format, field.Type)
			} else if name != "" && name != "-" {
				keys(path+"/"+name, format, field.Type)
			}
		}
	case t.Kind() == reflect.Map:
		keys(path+"/*", format, t.Elem())
	case t.Kind() == reflect.Slice:
		keys(path+"/[]", format, t.Elem())
	default:
		fmt.Println(path, t.Kind())
	}
}
