module millrace/examples/digits

go 1.19
