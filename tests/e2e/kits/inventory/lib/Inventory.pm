# The application that docs/perl.md starts from. It logs its SQL.
package Inventory;

use v5.36;

use DBI;

sub dbh ($) {
    state $dbh = do {
        my $new = DBI->connect('dbi:SQLite:dbname=:memory:', q{}, q{}, { RaiseError => 1 });
        $new->do('CREATE TABLE stock (upc TEXT, units INTEGER)');
        $new->do(q{INSERT INTO stock VALUES ('3', 7), ('1', 15)});
        $new->sqlite_trace(sub ($sql) { warn "SQL: $sql\n" });
        $new;
    };
    return $dbh;
}

sub root ($class) {
    return { unitsInStock => sub { return scalar $class->dbh->selectrow_array('SELECT sum(units) FROM stock') } };
}

1;
