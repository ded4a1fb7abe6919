fn main() {
    // The loader unloads a layer with its last instance. Our state and exit handler must outlive that.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
