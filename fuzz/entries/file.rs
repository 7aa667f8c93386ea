#![no_main]
hublog_fuzz::entry!(one of file);
