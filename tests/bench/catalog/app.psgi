# The stock, on graphql-perl and SQLite.
use v5.36;

use File::Basename qw(dirname);
use lib dirname(__FILE__) . '/../../../configs/demo/inventory';

use DBI;
use GraphQL::Schema;
use Subgraph qw(federate psgi_app);

my $SDL = <<'GRAPHQL';
type Query { warehouse: String }
type Mutation { restock(id: ID!): Product }
type Product @key(fields: "id") { id: ID!, stock: Int, shelf: String, deliveryDays: Int }
GRAPHQL

sub open_database () {
    my $database = DBI->connect("dbi:SQLite:dbname=$ENV{DATABASE}", '', '', { RaiseError => 1 });
    $database->do('PRAGMA synchronous = OFF');
    return $database;
}

# Starman's workers are forked after this, and each opens the file for itself.
my $setup = open_database();
$setup->do('PRAGMA journal_mode = WAL');
$setup->do('CREATE TABLE stock (id INTEGER PRIMARY KEY, stock INTEGER, shelf TEXT, deliveryDays INTEGER)');
$setup->do(<<"SQL");
WITH RECURSIVE ids (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < $ENV{PRODUCTS})
INSERT INTO stock SELECT id, id % 70, 'Shelf ' || id, 1 + id % 5 FROM ids
SQL
$setup->disconnect;

sub row ($sql, $id) {
    state $database = open_database();
    return $database->selectall_arrayref($database->prepare_cached($sql), { Slice => {} }, $id)->[0];
}

my $product = sub ($representation, @) { return row('SELECT * FROM stock WHERE id = ?', $representation->{id}) };
my $restock = sub ($args, @) { return row('UPDATE stock SET stock = stock + 1 WHERE id = ? RETURNING *', $args->{id}) };

psgi_app(federate(GraphQL::Schema->from_doc($SDL), $SDL, Product => $product), { restock => $restock });
